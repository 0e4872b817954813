# The manual's site: `make docs`. scripts/manual.py adds the README, the references and the linked sources.
site_name: voxconv
site_description: Sparse convolution for point clouds, from C, C++ and PyTorch
site_dir: build-docs/site
strict: true
use_directory_urls: false
hooks: [scripts/manual.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /source/
extra_css: [manual.css]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search: {separator: '[\s\-.,:()\[\]]+'}
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            merge_init_into_class: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            separate_signature: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - tutorials/first-layer.md
      - tutorials/train-and-ship.md
      - tutorials/detector.md
      - demo.md
      - installing.md
      - building.md
      - aarch64.md
      - source/CHANGELOG.md
  - PyTorch: [minkowski.md, spconv.md, torchsparse.md, compile.md, export.md, boxes.md, fields.md]
  - C and files: [operators.md, plans.md, cpp.md, runtime.md, tool.md, surveys.md, file-formats.md, model-format.md]
  - Inside: [guarantees.md, performance.md, architecture.md, fuzzing-calls.md, fuzzing-files.md, source/CONTRIBUTING.md]
