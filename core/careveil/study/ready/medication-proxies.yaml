version: 1
name: medication-proxies
title: Medication for anxiety, depression, insomnia and pain
description: >-
  For patients with breast or prostate cancer: the chance of being prescribed medication for each of four issues within
  a year. A prescription stands in for the issue where no questionnaires are collected, and misses the untreated.
reviewed: true  # The ranges and categories come from no patient.

cohort:
  conditions: [breast_cancer, prostate_cancer]
  days_after_entry: 182  # By then the first treatment is known.

features:
  age: {label: Age, unit: years, summary: age, range: [25, 95]}
  stage: {label: Stage, concept: stage, categories: ["0", I, II, III, IV]}
  breast_cancer: {label: Breast cancer, concept: breast_cancer, summary: ever}
  metastasis: {label: Metastasis, concept: metastasis, summary: ever}
  chemotherapy: {label: Chemotherapy in the last year, concept: chemotherapy, summary: ever, within_days: 365}
  radiotherapy: {label: Radiotherapy in the last year, concept: radiotherapy, summary: ever, within_days: 365}
  tamoxifen: {label: Taking tamoxifen, concept: tamoxifen, summary: current}
  aromatase_inhibitor: {label: Taking an aromatase inhibitor, concept: aromatase_inhibitor, summary: current}
  androgen_deprivation: {label: On androgen deprivation, concept: androgen_deprivation, summary: current}
  earlier_anxiolytic: {label: An anxiolytic in the last 2 years, concept: anxiolytic, summary: ever, within_days: 730}
  earlier_antidepressant:
    {label: An antidepressant in the last 2 years, concept: antidepressant, summary: ever, within_days: 730}
  earlier_hypnotic: {label: A hypnotic in the last 2 years, concept: hypnotic, summary: ever, within_days: 730}
  earlier_analgesic: {label: An analgesic in the last 2 years, concept: analgesic, summary: ever, within_days: 730}

# As times to an event, so that patients who were followed for less than a year count for as long as they were.
targets:
  anxiety: {label: Medication for anxiety, concept: anxiolytic, times: [182, 365]}
  depression: {label: Medication for depression, concept: antidepressant, times: [182, 365]}
  insomnia: {label: Medication for insomnia, concept: hypnotic, times: [182, 365]}
  pain: {label: Medication for pain, concept: analgesic, times: [182, 365]}

privacy:
  epsilon: 3
  delta: 1e-6
