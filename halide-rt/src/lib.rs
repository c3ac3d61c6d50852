//! Buffers, errors and threads for compiled pipelines.
