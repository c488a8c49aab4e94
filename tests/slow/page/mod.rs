//! The page of `sotrim report --html`, in Chromium.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::support::{Compiler, Sandbox, Target, execute, words};

const HOSTILE: &str = "</script><img src=x onerror=document.title=1>";

const OFFLINE: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --user-data-dir=profile --window-size=1200,900";

/// Loads the page with `visit.js` added, and returns what that saw.
fn visit(sandbox: &Sandbox, page: &str) -> Value {
    let script = format!("<script>{}</script></body>", include_str!("visit.js"));
    sandbox.write(
        "visited.html",
        String::from_utf8(sandbox.read(page))
            .unwrap()
            .replace("</body>", &script),
    );
    let mut chromium = sandbox.command("chromium");
    let is_root = sandbox.path(page).metadata().unwrap().uid() == 0;
    chromium.args(words(OFFLINE));
    if is_root {
        chromium.arg("--no-sandbox");
    }
    let dom = execute(
        chromium
            .arg("--dump-dom")
            .arg(format!("file://{}", sandbox.path("visited.html").display())),
    )
    .success();
    let seen = dom
        .split_once("<pre id=\"seen\">")
        .and_then(|(_, rest)| rest.split_once("</pre>"))
        .expect(&dom)
        .0;
    serde_json::from_str(seen).unwrap()
}

#[test]
fn the_treemap_is_drawn_to_scale_searched_and_zoomed() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source = format!(
        "namespace tables {{ char large[40000] = {{1}}, small[10000] = {{2}}; }}
         char hostile[5000] asm(\"{HOSTILE}\") = {{3}};
         static char inner[8000] = {{4}};
         char *get() {{ return inner; }}"
    );
    sandbox.object(Compiler::Clang, "lib.cpp", &source, "");
    sandbox
        .ld("lib.o -s -o lib.so --report=linked.html")
        .success();
    let seen = visit(&sandbox, "linked.html");

    let area = |name: &str| seen["areas"][name].as_f64().unwrap();
    assert!(
        (area("large") / area("small") - 4.0).abs() < 0.05,
        "{seen:#}"
    );
    let share = area(".data") / seen["mapArea"].as_f64().unwrap();
    assert!(
        (share - 63_000.0 / sandbox.read("lib.so").len() as f64).abs() < 0.01,
        "{seen:#}"
    );
    assert_eq!(seen["searched"], json!(["tables::small"]));
    assert!(
        seen["searchTotal"]
            .as_str()
            .unwrap()
            .starts_with("10,000 bytes"),
        "{seen:#}"
    );
    assert_eq!(seen["noMatch"], "Nothing matches");
    assert_eq!(
        seen["zoomed"],
        json!({ "path": ["lib.so", "tables"], "tiles": ["tables::large", "tables::small"] })
    );
    assert_eq!(
        seen["detail"],
        "inner (lib.o)\n8,000 bytes: 8,000 in .data\n  used by get()\n  exported"
    );
    assert_eq!(seen["hostile"], json!([HOSTILE]));
    assert_eq!(
        (&seen["title"], &seen["foreign"]),
        (&json!("lib.so: sotrim report"), &json!(0))
    );

    sandbox.sotrim("report lib.so --html file.html").success();
    assert_eq!(
        visit(&sandbox, "file.html")["searched"],
        json!(["tables::small"])
    );
}
