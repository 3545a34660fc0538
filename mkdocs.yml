site_name: zarramid
site_description: Writes multiscale OME-Zarr images far larger than memory, in one pass

theme:
  name: material
  font: false # Use the reader's own fonts, so that no page contacts another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# The hooks add index.md, which is README.md, and the pages under repository/.
hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/
not_in_nav: /repository/
watch: [README.md, python]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search:
      separator: '[\s\-.,()]+' # The dot lets a search for write_image find zarramid.write_image.
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/convert.md
      - guides/tiles.md
      - guides/view.md
      - guides/read.md
      - guides/process.md
      - guides/measure.md
      - guides/edit.md
      - guides/statistics.md
      - guides/plates.md
      - guides/live.md
      - guides/dask.md
      - guides/cloud.md
      - guides/resume.md
      - guides/verify.md
      - guides/ome-zarr-py.md
  - Reference:
      - reference/command-line.md
      - reference/options.md
      - reference/api.md
      - reference/python.md
      - reference/formats.md
      - reference/microscopes.md
      - reference/tiff.md
      - reference/each.md
      - reference/tiles.md
      - reference/pyramid.md
      - reference/guarantees.md
      - reference/lazy.md
      - reference/processing.md
      - reference/tables.md
      - reference/statistics.md
      - reference/plates.md
      - reference/live-images.md
      - reference/buckets.md
      - reference/verify.md
      - reference/ome-zarr-py.md
      - reference/private-files.md
      - reference/performance.md
      - repository/CHANGELOG.md
  - Developing:
      - architecture.md
      - developing.md
      - repository/bench/README.md
