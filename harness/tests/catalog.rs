//! The catalog's trials, as tests.

fn main() -> std::process::ExitCode {
    epdiff::libtest::main("cases")
}
