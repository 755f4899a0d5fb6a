rules:
  - rule: temperature > 35
    job: cool down
