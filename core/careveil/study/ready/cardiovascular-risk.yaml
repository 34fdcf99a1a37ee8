version: 1
name: cardiovascular-risk
title: Cardiovascular risk after cancer
description: >-
  For patients with breast or prostate cancer: the risk of a heart attack, of a stroke and of a first diagnosis of heart
  failure, within one, three and five years. Death from another cause ends follow-up, so it is the risk for a survivor.
reviewed: true  # The ranges and categories come from no patient.

cohort:
  conditions: [breast_cancer, prostate_cancer]
  days_after_entry: 182  # By then the first treatment is known.
  max_missing: 0.6

features:
  age: {label: Age, unit: years, summary: age, range: [25, 95]}
  sex: {label: Sex, concept: sex, categories: [female, male]}
  smoking: {label: Smoking, concept: smoking, categories: [never, former, current]}
  systolic_bp: {label: Systolic blood pressure, unit: mmHg, concept: systolic_bp, range: [90, 200], within_days: 730}
  cholesterol: {label: Total cholesterol, unit: mmol/L, concept: cholesterol_total, range: [2.5, 10], within_days: 1825}
  hdl: {label: HDL cholesterol, unit: mmol/L, concept: cholesterol_hdl, range: [0.5, 3], within_days: 1825}
  bmi: {label: Body mass index, unit: kg/m², concept: bmi, range: [16, 45], within_days: 1825}
  diabetes: {label: Diabetes, concept: diabetes, summary: ever}
  hypertension: {label: Hypertension, concept: hypertension, summary: ever}
  kidney_disease: {label: Kidney disease, concept: kidney_disease, summary: ever}
  atrial_fibrillation: {label: Atrial fibrillation, concept: atrial_fibrillation, summary: ever}
  coronary_disease: {label: Coronary disease, concept: coronary_disease, summary: ever}
  chemotherapy: {label: Chemotherapy, concept: chemotherapy, summary: ever}
  anti_her2: {label: Anti-HER2 therapy, concept: anti_her2, summary: ever}
  radiotherapy: {label: Radiotherapy, concept: radiotherapy, summary: ever}
  androgen_deprivation: {label: Androgen deprivation, concept: androgen_deprivation, summary: ever}

targets:
  heart_attack: {label: Heart attack, concept: heart_attack, times: [365, 1095, 1825]}
  stroke: {label: Stroke, concept: stroke, times: [365, 1095, 1825]}
  heart_failure: {label: Heart failure, concept: heart_failure, times: [365, 1095, 1825], first_only: true}

privacy:
  epsilon: 3
  delta: 1e-6
