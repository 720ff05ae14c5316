site_name: hotpool
site_description: An object pool for Python, for threads and asyncio
site_dir: build/site
use_directory_urls: false # so that links also work in a site opened from disk
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/mkdocs_hooks.py
watch:
  - src/hotpool

theme:
  name: material
  font: false # no request to a font server
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections

extra_css:
  - site.css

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

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            unwrap_annotated: true
            # The compiled core is read from pool_core.pyi, so the site needs no build of it.
            allow_inspection: false
            docstring_style: google
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false # they are private
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start here: index.md
  - Basics:
      - guide.md
      - waiting.md
      - hooks.md
      - asyncio.md
      - maintenance.md
      - leaks.md
  - Kinds of pool:
      - keyed-and-soft.md
      - databases.md
      - sqlalchemy.md
      - django.md
      - workers.md
      - deque.md
      - compiled.md
  - In production:
      - overload.md
      - recipes.md
      - settings.md
      - processes.md
      - budgets.md
      - secrets.md
      - troubleshooting.md
  - Monitoring:
      - Overview: monitoring.md
      - statistics.md
      - listeners.md
      - top.md
      - prometheus.md
      - opentelemetry.md
  - Reference:
      - options.md
      - errors.md
      - reference/pools.md
      - reference/loans.md
      - reference/monitoring.md
      - reference/databases.md
      - reference/workers.md
      - reference/budgets.md
      - reference/errors.md
  - Background:
      - guarantees.md
      - benchmarks.md
      - migrating.md
      - design.md
      - budget-stores.md
