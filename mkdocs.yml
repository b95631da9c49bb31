site_name: sda_jax
theme: readthedocs
strict: true
hooks: [scripts/linked_sources.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            inherited_members: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Data:
      [tables.md, aggregation.md, published.md, densities.md, files.md, objects.md, plots.md]
  - Methods:
      [statistics.md, regression.md, frechet.md, series.md, clustering.md,
       permutation-test.md, components.md,
       interval-models.md, mixtures.md, outliers.md]
  - scale.md
  - core.md
  - own-models.md
  - from-r.md
  - performance.md
  - design.md
  - reference.md
