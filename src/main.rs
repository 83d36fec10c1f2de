fn main() -> std::process::ExitCode {
    zonefall::cli::main()
}
