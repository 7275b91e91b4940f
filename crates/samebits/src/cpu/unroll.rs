//! Loops whose indices are constants.

/// Calls `$body` with `$index` as each constant below `$count`, so that arrays stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index < $count => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident < $count:expr => $body:expr; $($value:literal)*) => {{
        $(if $value < $count {
            let $index: usize = $value;
            $body;
        })*
    }};
}
pub(super) use unrolled;
