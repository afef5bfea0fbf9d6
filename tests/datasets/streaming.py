from kimbal_dsl.datasets.loading import stream_batches


def stream_rows(*arguments):
    """The matrices of `stream_batches` alone."""
    return (cells for cells, _ in stream_batches(*arguments))
