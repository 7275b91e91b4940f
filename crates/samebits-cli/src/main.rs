//! The `samebits` command.

fn main() -> std::process::ExitCode {
    samebits_cli::run(std::env::args_os()).into()
}
