# micromamba create -f environment.yml, activate it, then: pip install --no-deps -e .
# The pinned libraries decide the notebooks' printed digits, and match requirements.lock.
name: paperlib
channels:
  - conda-forge
dependencies:
  - python=3.11
  - beautifulsoup4
  - distributed
  - imbalanced-learn
  - ipykernel
  - ipywidgets
  - jinja2
  - joblib
  - jupyterlab
  - lazy-loader
  - lightgbm=4.7.0=cpu*
  - matplotlib-base
  - mypy
  - narwhals
  - nbconvert
  - nbformat
  - nbval
  - numba=0.68.0
  - numpy=2.4.6
  - openpyxl
  - pandas=3.0.6
  - papermill
  - pip
  - platformdirs
  - polars
  - py-xgboost=3.2.0=cpu*
  - pyarrow
  - pydantic
  - pytest
  - pytest-xdist
  - pyyaml
  - ruff
  - scikit-learn=1.8.0
  - scipy=1.17.1
  - seaborn
  - selenium
  - skops
  - threadpoolctl
  - tqdm
  - pip:
      - django-static-mathjax
