# `needs` is Careveil's choice, and no published rule.
version: 1
label: LISAT-11
source: Life Satisfaction questionnaire.
answers:
  - {first: 1, last: 11, range: [1, 6]}
scales:
  mean:
    label: Life satisfaction
    range: [1, 6]
    better: higher
    items: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
    needs: 9
    bands: {1: not satisfied, 5: satisfied}
