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
  - Start here:
      - Getting started: index.md
      - Features: features.md
      - Does the model fit?: checks.md
      - Interpreting a fit: interpreting.md
      - Forecasting: forecasting.md
      - The model: model.md
  - Reading your data:
      - Preparing data: data.md
      - Study exports: exports.md
  - Adding to the model:
      - Covariates: covariates.md
      - Adjustments and sites: adjustments.md
      - Events: events.md
      - Subtypes: subtypes.md
      - A speed for each feature: feature-speeds.md
      - Extending the model: extending.md
  - Treatments:
      - Planning a trial: trials.md
      - Analysing a trial: analysing-trials.md
      - Treated cohorts: treated-cohorts.md
  - Testing a fit:
      - Convergence: convergence.md
      - Comparing models: comparing.md
      - Using a model on other patients: other-patients.md
  - Sharing results:
      - Tables and figures for a paper: paper.md
      - Reports and plots: report.md
      - Saving and sharing: files.md
  - Reference:
      - Commands: commands.md
      - Python API: api.md
      - Coming from Leaspy: leaspy.md
      - The classifier: classifier.md
      - Running on a cluster: cluster.md
  - Methods and evidence:
      - Terms for real cohorts: real-cohorts.md
      - The sampler: sampler.md
      - Validation: validation.md
      - Speed and limits: speed.md
