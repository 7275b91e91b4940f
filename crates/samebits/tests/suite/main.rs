//! One suite for every backend. Results are compared, bit for bit, with an exact-rational oracle.
//!
//! Tests that need a GPU are ignored unless asked for; `cargo xtask test` asks if it finds one.

#[macro_use]
mod backend;
mod accumulator;
mod api;
mod axes;
mod blocks;
mod cast;
mod comm;
mod comm_failures;
mod cpu;
mod cpu_groups;
mod cpu_sort;
mod cuda;
mod elementwise;
mod golden;
mod inspect;
mod layouts;
mod minifloat;
mod reduce;
mod rows;
mod scan;
mod segments;
mod sort;
mod statistic;
mod transform;
