//! Commands that must fail and change nothing.

use std::process::Command;

use super::{Sandbox, execute, words};

impl Sandbox {
    /// Every entry in the sandbox, and every file's checksum.
    fn snapshot(&self) -> String {
        let script = "find . -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
        execute(
            Command::new("sh")
                .args(["-c", script])
                .current_dir(self.path("")),
        )
        .success()
    }

    #[track_caller]
    pub fn assert_refuses(&self, program: &str, args: &str, code: i32, message: &str) {
        let before = self.snapshot();
        let outcome = execute(self.command(program).args(words(args)));
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(message),
            "expected {message:?}: {outcome:?}"
        );
        assert_eq!(self.snapshot(), before, "{args}");
    }
}
