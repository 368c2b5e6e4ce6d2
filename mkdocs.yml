site_name: dualgap
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 2
            force_inspection: true
nav:
  - index.md
  - formulations.md
  - certificate.md
  - solvers.md
  - large.md
  - extending.md
  - estimators.md
  - differences.md
  - files.md
  - command-line.md
  - selection.md
  - studies.md
  - extensions.md
  - course.md
  - experiments.md
  - performance.md
  - api.md
  - development.md
