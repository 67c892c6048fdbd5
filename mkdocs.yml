site_name: Orbayes
site_description: Bayesian land-cover classification that runs on a satellite
site_dir: build/site
use_directory_urls: false # so that the site opens from a folder
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site fetches nothing
  features: [content.code.copy, navigation.footer, navigation.indexes]

hooks: [scripts/api_reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/typing]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false } # the types are in the signatures
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

nav:
  - Home: index.md
  - Tutorials: [tutorials/analyst.md, tutorials/operator.md, tutorials/engineer.md]
  - For analysts:
      [your-data.md, first-day.md, labels.md, training.md, qualify.md, maps.md, correction.md, change.md, learning-in-orbit.md,
       packing.md, api.md]
  - For operators: [service.md, plans.md, link.md, flashing.md, keys.md]
  - For engineers: [flight-core.md, boards.md, scenarios.md, architecture.md]
  - Evidence: [results.md, speed.md, bayesian.md, methods.md, studies.md]
  - Reference: [commands.md, api-reference.md, limits.md, glossary.md]
  - Formats:
      [formats/README.md, formats/scenes.md, formats/labels.md, formats/recipe.md, formats/run.md, formats/onnx.md,
       formats/model-image.md, formats/spatial.md, formats/map.md, formats/assessment.md, formats/product.md,
       formats/raw.md, formats/navigation.md, formats/plan.md, formats/upload.md, formats/satellite-image.md, formats/store.md, formats/link.md,
       formats/scenario.md]
