fn main() -> std::process::ExitCode {
    epdiff::cli::main()
}
