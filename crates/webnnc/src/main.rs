fn main() -> std::process::ExitCode {
    webnnc::cli::main()
}
