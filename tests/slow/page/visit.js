// Uses the page as a person would, and writes down what it shows.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const [search, grouping, total, detail, map] = ["search", "grouping", "total", "detail", "map"].map((id) =>
    document.getElementById(id),
  );
  const nameOf = (tile) => tile.title.split("\n")[0];
  const tile = (name) => all(".tile").find((tile) => nameOf(tile) === name);
  const leaves = () => all(".tile.leaf").map(nameOf);
  const area = (element) => element.getBoundingClientRect().width * element.getBoundingClientRect().height;
  const enter = (control, value, event) => {
    control.value = value;
    control.dispatchEvent(new Event(event));
  };

  const seen = { mapArea: area(map) };
  seen.areas = { large: area(tile("tables::large")), small: area(tile("tables::small")), ".data": area(tile(".data")) };
  tile("inner")?.click();
  seen.detail = detail.textContent;
  enter(search, "SMALL tables", "input");
  [seen.searched, seen.searchTotal] = [leaves(), total.textContent];
  enter(search, "no such name", "input");
  seen.noMatch = total.textContent;
  enter(search, "onerror", "input");
  seen.hostile = leaves();
  all(".tile.leaf")[0].click();
  seen.foreign = all("img, [src], [href]").length + performance.getEntriesByType("resource").length;
  enter(search, "", "input");
  enter(grouping, "namespace", "change");
  tile("tables").click();
  seen.zoomed = { path: all("#path button").map((button) => button.textContent), tiles: leaves() };
  seen.title = document.title;

  const output = document.body.appendChild(document.createElement("pre"));
  output.id = "seen";
  output.textContent = JSON.stringify(seen).replaceAll("<", "\\u003c").replaceAll(">", "\\u003e");
}
