fn main() -> std::process::ExitCode {
    sotrim::programs::sotrim()
}
