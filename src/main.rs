//! The `gengap` command.

fn main() -> std::process::ExitCode {
    gengap::internal::command().into()
}
