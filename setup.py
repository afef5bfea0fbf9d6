from setuptools import find_packages, setup

# `grammar/` lies at the top level but installs as a subpackage, which automatic discovery cannot express.
setup(packages=[*find_packages(include=["kimbal_dsl*"]), "kimbal_dsl.grammar"])
