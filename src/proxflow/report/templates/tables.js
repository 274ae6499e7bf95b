// Searches the table of coefficients, and unfolds what the printer would miss.
const search = document.querySelector("input[type=search]");
const rows = [...document.querySelectorAll(".searched tr")].map((row) => {
  const names = [...row.querySelectorAll(".name-cell")].map((cell) => cell.textContent);
  return { row, text: names.join(" ").toLowerCase() };
});

search.addEventListener("input", () => {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { row, text } of rows) row.hidden = !words.every((word) => text.includes(word));
  const found = rows.filter(({ row }) => !row.hidden).length.toLocaleString("en");
  const status = `Found ${found} of ${rows.length.toLocaleString("en")} rows for "${search.value}".`;
  document.querySelector("[role=status]").textContent = words.length ? status : "";
});

addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
