//! Wheels, and what pip has installed from one.

use super::{assert_shrunk, with_library};
use crate::support::Sandbox;

const WHEEL: &str = "work-1.0-py3-none-any.whl";
const PIP: &str = "/usr/bin/python3 -m pip -q install --no-index --no-compile --target";
/// Writes the `RECORD` of a folder, or with `check` compares it with the files.
const RECORD: &str = r#"
import base64, csv, hashlib, pathlib, sys
top = pathlib.Path(sys.argv[2])
record = top / "work-1.0.dist-info/RECORD"
def row(name: str) -> list[str]:
    data = (top / name).read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return [name, "sha256=" + digest, str(len(data))]
if sys.argv[1] == "check":
    rows = [it for it in csv.reader(record.open()) if it[1]]
    assert len(rows) > 3 and all(it == row(it[0]) for it in rows), rows
else:
    rows = [row(str(it.relative_to(top))) for it in top.rglob("*") if it.is_file()]
    csv.writer(record.open("w")).writerows(rows + [["work-1.0.dist-info/RECORD", "", ""]])
"#;

fn with_wheel() -> Sandbox {
    let sandbox = with_library();
    sandbox.write("record.py", RECORD);
    sandbox.write("wheel/work/libwork.so", sandbox.read("libwork.so"));
    sandbox.write(
        "wheel/work/__init__.py",
        "import ctypes; run = ctypes.CDLL(__path__[0] + '/libwork.so').run",
    );
    let metadata = "Metadata-Version: 2.1\nName: work\nVersion: 1.0\n";
    sandbox.write("wheel/work-1.0.dist-info/METADATA", metadata);
    let format = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n";
    sandbox.write("wheel/work-1.0.dist-info/WHEEL", format);
    sandbox.script(&format!(
        "chmod +x wheel/work/libwork.so; /usr/bin/python3 record.py write wheel; cd wheel; zip -qr ../{WHEEL} ."
    ));
    sandbox
}

#[test]
fn pip_installs_a_shrunk_wheel() {
    let sandbox = with_wheel();
    let outcome = sandbox.sotrim(&format!("shrink {WHEEL} -o out/"));
    assert_eq!(outcome.stderr, "");
    assert!(outcome.success().contains("  work/libwork.so"));
    let printed = sandbox.script(&format!(
        "unzip -q out/{WHEEL} -d unpacked; /usr/bin/python3 record.py check unpacked
        {PIP} site out/{WHEEL}; test -x site/work/libwork.so
        PYTHONPATH=site /usr/bin/python3 -c 'import work; print(work.run())'"
    ));
    assert_eq!(printed, "42\n");
    assert_shrunk(&sandbox, "site/work");
}

#[test]
fn an_image_mends_the_records_of_what_pip_installed() {
    let sandbox = with_wheel();
    sandbox.script(&format!(
        "{PIP} root/site {WHEEL}; $SOTRIM image root -o out; /usr/bin/python3 record.py check out/site"
    ));
    assert_shrunk(&sandbox, "out/site/work");
}
