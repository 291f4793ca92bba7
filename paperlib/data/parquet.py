"""The cells of a Parquet file, a column at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from paperlib.data.entries import MAX_BYTES, MAX_CELLS, Cells, Entries, check_size, trimmed

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BATCH_ROWS = 1024


def read_parquet(content: bytes) -> Cells:
    with _damage():
        file = _File(content)
    fields = [field for field in file.schema if not field.name.startswith("__index_level_")]
    order = sorted(range(len(fields)), key=lambda j: (_kind(fields[j]) in _TEXT, file.sizes.get(fields[j].name, 0)))
    return Cells(
        [field.name for field in fields],
        lambda j: file.read(fields[j]),
        [j for j in order if _is_readable(_kind(fields[j]))],
    )


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged or cut short: {str(error)[:200]}") from None


class _File:
    def __init__(self, content: bytes) -> None:
        self.content = content
        file = pq.ParquetFile(pa.BufferReader(content))
        self.schema, self.about = file.schema_arrow, file.metadata
        check_size(self.about.num_rows * self.about.num_columns, MAX_CELLS, "cells")
        groups = [self.about.row_group(i) for i in range(self.about.num_row_groups)]
        self.unpacked = sum(group.total_byte_size for group in groups)
        check_size(self.unpacked, MAX_BYTES, "bytes")
        self.sizes: dict[str, int] = {}
        # The columns in which each text is stored by how it differs from the one before.
        self.as_differences: set[str] = set()
        for chunk in (group.column(j) for group in groups for j in range(group.num_columns)):
            name = chunk.path_in_schema
            self.sizes[name] = self.sizes.get(name, 0) + chunk.total_uncompressed_size
            if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & set(chunk.encodings):
                self.as_differences.add(name)

    def read(self, field: pa.Field) -> Entries:
        name, kind = field.name, _kind(field)
        if not _is_readable(kind):
            raise ValueError(f"Column {name!r} holds {kind}. Leave it out with the option `ignore`.")
        with _damage():
            if kind in _TEXT:
                return _distinct(self._dictionaries(name))
            return Entries(_plain(self._open().read([name])[name].cast(kind)))

    def _open(self, as_dictionary: list[str] | None = None) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self.content), metadata=self.about, read_dictionary=as_dictionary)

    def _dictionaries(self, name: str) -> pa.ChunkedArray:
        """A column of text, without a copy of its text for each row."""
        if name not in self.as_differences:
            return self._open([name]).read([name])[name]
        # Arrow can only write these out in full, and the file does not say how much that will be.
        chunks, unpacked = [], self.unpacked - self.sizes[name]
        for batch in self._open().iter_batches(_BATCH_ROWS, columns=[name]):
            chunks.append(batch[name].cast(pa.string()).dictionary_encode())
            unpacked += chunks[-1].dictionary.nbytes
            check_size(unpacked, MAX_BYTES, "bytes")
        self.unpacked = unpacked
        return pa.chunked_array(chunks, pa.dictionary(pa.int32(), pa.string()))


def _kind(field: pa.Field) -> pa.DataType:
    return field.type.value_type if pa.types.is_dictionary(field.type) else field.type


def _is_readable(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or "binary" in str(kind))


def _distinct(cells: pa.ChunkedArray) -> Entries:
    whole = cells.combine_chunks()
    # pandas also stores the categories that no row has, and those must not count as cells.
    used = whole.indices.dictionary_encode()
    words = pa.chunked_array([whole.dictionary.take(used.dictionary)])
    return Entries(trimmed(words), pa.chunked_array([used.indices]))


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers, flags or text, of all the other types that Parquet has."""
    kind = cells.type
    if pa.types.is_decimal(kind):
        fits_integers = kind.scale == 0 and all(abs(end.as_py() or 0) < 2**63 for end in pc.min_max(cells).values())
        return cells.cast(pa.int64()) if fits_integers else cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    return trimmed(cells) if pa.types.is_temporal(kind) or kind == pa.null() else cells
