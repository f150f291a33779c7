// Times, as ages.

/** @type {[string, number][]} */
const units = [["d", 86400], ["h", 3600], ["min", 60]];

/** @param {ParentNode} within */
export function showTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const seconds = (Date.now() - date.getTime()) / 1000;
    const [unit, size] = units.find(([, size]) => seconds >= size) ?? ["", 0];
    const age = unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
    if (time.textContent !== age) time.textContent = age;
    time.title ||= date.toLocaleString();
  }
}
