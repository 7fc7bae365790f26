- insert:
    - id: output-loop-guard
      name: dsh-output-loop-guard
