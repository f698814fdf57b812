site_name: pmprog
site_description: Bayesian disease-progression modelling from a table of clinic visits
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list

nav:
  - Getting started: index.md
  - Fitting:
      - Preparing data: data.md
      - Study exports: exports.md
      - Features: features.md
      - Covariates: covariates.md
      - A speed for each feature: feature-speeds.md
      - Terms for real cohorts: real-cohorts.md
      - Events: events.md
      - Subtypes: subtypes.md
      - Convergence: convergence.md
      - Does the model fit?: checks.md
      - Comparing models: comparing.md
      - Extending the model: extending.md
  - Using a fit:
      - Interpreting a fit: interpreting.md
      - Forecasting: forecasting.md
      - Using a model on other patients: other-patients.md
      - Tables and figures for a paper: paper.md
      - Reports and plots: report.md
      - Planning a trial: trials.md
      - Saving and sharing: files.md
      - Running on a cluster: cluster.md
  - Reference:
      - The model: model.md
      - The sampler: sampler.md
      - The classifier: classifier.md
      - Coming from Leaspy: leaspy.md
      - Commands: commands.md
      - Python API: api.md
      - Validation: validation.md
      - Speed: speed.md
