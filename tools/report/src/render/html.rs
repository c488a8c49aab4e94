//! A report as one page that needs no other file.

use crate::SizeReport;

impl SizeReport {
    pub fn to_html(&self) -> String {
        // With no `<` in it, no name can end the element. The script puts names into the page only
        // as text.
        let data = serde_json::to_string(self)
            .expect("strings and integers always serialise")
            .replace('<', "\\u003c");
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        format!(
            include_str!("page.html"),
            style = style,
            script = script,
            data = data
        )
    }
}
