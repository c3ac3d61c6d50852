//! The passes that turn flat scalar loops into fast vector code.
