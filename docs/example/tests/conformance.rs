fn main() -> std::process::ExitCode {
    epdiff::libtest::main("cases")
}
