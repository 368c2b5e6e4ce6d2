# Zensical's settings. `make docs` builds with them, after adding the generated pages.
site_name: dualgap
theme:
  variant: classic
  font: false
  icon: { logo: material/vector-line }
  features: [navigation.tabs, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
      toggle: { icon: material/weather-night, name: Switch to the dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      toggle: { icon: material/weather-sunny, name: Switch to the light theme }
plugins:
  search:
    # A result must have every word of the query, so a question's small words count as spaces.
    separator: '(?:[\s\-_,:!?=\[\]()"`/]|\.(?!\d)|\b(?:[Hh]ow|[Ww]hat|do|does|can|is|I|to|an?|the|my|your|of|on|in|for|with)(?=\s))+'
  offline: {}
  mkdocstrings:
    handlers:
      python:
        options:
          extensions: [dataclasses, "docstrings:ForTheSite"]
          docstring_options: { warn_missing_types: false }
          docstring_section_style: list
          merge_init_into_class: true
          separate_signature: true
          show_bases: false
          show_labels: false
          show_attribute_values: false
          show_if_no_docstring: true
          show_root_full_path: false
          show_root_heading: true
          show_source: false
extra:
  polyfills: [assets/iframe-worker.js]
extra_css: [assets/manual.css]
validation:
  not_found: warn
  anchors: warn
markdown_extensions:
  - admonition
  - attr_list
  - def_list
  - mathml
  - md_in_html
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.escapeall
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - tables
  - toc: { permalink: true, toc_depth: 2 }
nav:
  - Start:
      - About: index.md
      - tutorial.md
  - Guides:
      - estimators.md
      - deploying.md
      - command-line.md
      - extending.md
      - duals.md
      - gallery.md
      - selection.md
      - analysis.md
      - studies.md
      - large.md
      - extensions.md
      - pictures.md
  - Explanations:
      - formulations.md
      - certificate.md
      - solvers.md
      - differences.md
      - performance.md
      - experiments.md
  - Course:
      - course.md
  - Reference:
      - api.md
      - files.md
      - development.md
      - CHANGELOG.md
