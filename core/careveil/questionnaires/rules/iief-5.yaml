version: 1
label: IIEF-5
source: International Index of Erectile Function, five-item form.
answers:
  - {first: 1, last: 5, range: [1, 5]}
scales:
  total:
    label: Erectile function
    range: [5, 25]
    better: higher
    items: [1, 2, 3, 4, 5]
    needs: 5
    bands: {5: severe, 8: moderate, 12: mild to moderate, 17: mild, 22: no dysfunction}
