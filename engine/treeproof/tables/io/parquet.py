"""Reading Parquet, a column at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from treeproof.tables.io.raw import RawColumn, RawTable, check_size, trimmed

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged or cut short: {str(error)[:200]}") from None


@_parquet_errors()
def read_parquet(content: bytes) -> RawTable:
    """Check the size that the file states. Each column is read once, when it is first asked for."""
    file = pq.ParquetFile(pa.BufferReader(content))
    check_size(file.metadata.num_rows * file.metadata.num_columns, "cells")
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    unpacked = sum(group.total_byte_size for group in groups)
    check_size(unpacked, "bytes")
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    delta_encoded = {
        c.path_in_schema for c in chunks if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & {*c.encodings}
    }
    sizes: Counter[str] = Counter()
    for chunk in chunks:
        sizes[chunk.path_in_schema] += chunk.total_uncompressed_size
    fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    kinds = [field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in fields]
    readable = [j for j, kind in enumerate(kinds) if not (pa.types.is_nested(kind) or "binary" in str(kind))]

    @cache
    @_parquet_errors()
    def read(j: int) -> RawColumn:
        nonlocal unpacked
        name = fields[j].name
        if j not in readable:
            raise ValueError(f"Column {name!r} holds {kinds[j]}. Leave it out with the option `ignore`.")
        if kinds[j] not in _TEXT:
            return RawColumn(_plain_values(file.read([name])[name].cast(kinds[j])))
        if name not in delta_encoded:
            encoded = pq.ParquetFile(pa.BufferReader(content), metadata=file.metadata, read_dictionary=[name])
            return _dictionary_column(encoded.read([name])[name])
        # Arrow has to expand delta-encoded text, and the file does not say to what size. So read it in batches.
        parts, total = [], unpacked - sizes[name]
        for batch in file.iter_batches(1024, columns=[name]):
            parts.append(batch[name].cast(pa.string()).dictionary_encode())
            total += parts[-1].dictionary.nbytes
            check_size(total, "bytes")
        unpacked = total
        return _dictionary_column(pa.chunked_array(parts, pa.dictionary(pa.int32(), pa.string())))

    cheapest_first = sorted(readable, key=lambda j: (kinds[j] in _TEXT, sizes[fields[j].name]))
    index = [
        name for name in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)
    ]
    return RawTable([field.name for field in fields], read, cheapest_first, index_names=index)


def _dictionary_column(cells: pa.ChunkedArray) -> RawColumn:
    whole = cells.combine_chunks()
    used = whole.indices.dictionary_encode()  # pandas also stores categories that no row has, which must not count
    texts = pa.chunked_array([whole.dictionary.take(used.dictionary)])
    return RawColumn.of_text(texts, codes=pa.chunked_array([used.indices]))


def _plain_values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert Parquet's decimals and half floats to ordinary numbers, and its dates and times to text."""
    kind = cells.type
    if pa.types.is_decimal(kind):
        fits_integers = kind.scale == 0 and all(abs(end.as_py() or 0) < 2**63 for end in pc.min_max(cells).values())
        return cells.cast(pa.int64()) if fits_integers else cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    return trimmed(cells) if pa.types.is_temporal(kind) or kind == pa.null() else cells
