site_name: dualgap
theme:
  name: material
  font: false
  icon: { logo: material/vector-line }
  features: [navigation.tabs, navigation.footer, content.code.copy]
  palette: { primary: blue grey }
plugins:
  - search: { pipeline: [] }  # `at` is a parameter, and no stop word
  - offline
hooks: [docs/hooks/manual.py]
exclude_docs: hooks/
extra:
  polyfills: [assets/iframe-worker.js]
extra_css: [assets/manual.css]
validation:
  anchors: warn
markdown_extensions:
  - attr_list
  - def_list
  - md_in_html
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.escapeall
  - pymdownx.highlight
  - pymdownx.superfences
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
