//! One suite for every backend. Results are compared, bit for bit, with an exact-rational oracle.
//!
//! Tests that need a GPU are ignored unless asked for; `cargo xtask test` asks if it finds one.

#[macro_use]
mod backend;
mod api;
mod cpu;
mod cuda;
mod golden;
mod reduce;
