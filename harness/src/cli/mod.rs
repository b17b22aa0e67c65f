//! The command line.

pub fn main() -> std::process::ExitCode {
    crate::provider::worker::serve_if_asked();
    std::process::ExitCode::from(2)
}
