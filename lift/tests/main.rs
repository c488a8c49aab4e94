//! Tests of reading and lifting, without the passes or the writer.

mod code;
