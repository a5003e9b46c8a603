//! The `gengap` command.

fn main() -> std::process::ExitCode {
    gengap::internal::command(std::env::current_exe(), std::env::args_os()).into()
}
