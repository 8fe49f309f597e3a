# The tools come from .venv, at the versions that envs/requirements.txt pins.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^lucflow/
        pass_filenames: false
      - id: layers
        name: import-linter
        entry: .venv/bin/lint-imports --no-cache
        language: system
        files: ^lucflow/
        pass_filenames: false
