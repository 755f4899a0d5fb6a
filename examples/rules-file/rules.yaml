rules:
  - rule: temperature > 30
    job: cool down
  - rule: battery < 10
    job: call technician
