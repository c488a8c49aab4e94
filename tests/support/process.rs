//! Runs other programs.

use std::process::{Command, Stdio};

/// Only there so that a hang fails the test. It is far above what anything takes.
const TIMEOUT_SECONDS: &str = "300";

#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn execute(command: &Command) -> Outcome {
    let mut bounded = Command::new("timeout");
    bounded
        .arg(TIMEOUT_SECONDS)
        .arg(command.get_program())
        .args(command.get_args())
        .stdin(Stdio::null());
    bounded.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    if let Some(folder) = command.get_current_dir() {
        bounded.current_dir(folder);
    }
    let output = bounded.output().expect("timeout is installed");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    Outcome {
        command: format!("{command:?}"),
        code: output.status.code(),
        stdout,
        stderr,
    }
}

impl Outcome {
    /// What the program printed if it succeeded, and otherwise all that is known of the failure.
    pub fn checked(self) -> Result<String, String> {
        let Outcome {
            command,
            code,
            stdout,
            stderr,
        } = self;
        if code == Some(0) {
            Ok(stdout)
        } else {
            Err(format!(
                "{command}\nexited with {code:?}\n{stdout}\n{stderr}"
            ))
        }
    }

    /// Asserts that the program succeeded, and returns what it printed.
    #[track_caller]
    pub fn success(self) -> String {
        match self.checked() {
            Ok(printed) => printed,
            Err(failure) => panic!("{failure}"),
        }
    }
}
