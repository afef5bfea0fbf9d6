"""The Python interface, which `import kimbal_dsl` offers."""
