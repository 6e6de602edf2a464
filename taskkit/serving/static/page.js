// Whatever a file or a model says is set as textContent, never as markup.
const $ = (selector, within = document) => within.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
let files = [], pending;

function say(text, wrong = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("wrong", wrong);
}

function field({ name, schema }) {
  const kind = schema.anyOf?.[0] ?? schema, usual = String(schema.default ?? "auto");
  const choices = kind.type === "boolean" ? [true, false] : kind.enum;
  const input = choices ? make("select", { name }) : make("input", { name, placeholder: usual });
  if (choices) {
    const others = choices.map(String).filter(choice => choice !== usual);
    input.append(new Option(usual, ""), ...others.map(choice => new Option(choice)));
  }
  const label = make("label", { textContent: name, title: schema.description ?? "" });
  label.append(input);
  return label;
}

function card({ preview, ...entry }) {
  const section = $("#result").content.cloneNode(true);
  $("h2", section).textContent = (entry.input ?? "") + (entry.page ? ` page ${entry.page}` : "");
  $(".text", section).textContent = entry.error ?? preview.text;
  $(".text", section).classList.toggle("wrong", "error" in entry);
  const notes = entry.notes?.constructor === Object ? Object.entries(entry.notes) : [];
  for (const [cause, count] of notes) {
    $(".notes", section).append(make("li", { textContent: `${count} x ${cause}` }));
  }
  $(".json", section).textContent = JSON.stringify(entry, null, 1);
  if (preview?.jpeg) $("img", section).src = `data:image/jpeg;base64,${preview.jpeg}`;
  else $("img", section).remove();
  return section;
}

async function send(chosen = files) {
  if (!chosen.length) return;
  files = [...chosen];
  pending?.abort();
  const { signal } = (pending = new AbortController());
  const body = new FormData(), start = performance.now();
  for (const file of files) body.append("file", file);
  const given = [...new FormData($("#settings"))].filter(([, value]) => value !== "");
  const query = new URLSearchParams([...given, ["preview", "true"]]);
  const headers = $("#token").value ? { Authorization: `Bearer ${$("#token").value}` } : {};
  $("#results").replaceChildren();
  say("Working…");
  try {
    const response = await fetch(`predict?${query}`, { method: "POST", body, headers, signal });
    const answer = await response.json();
    if (!response.ok) return say(answer.detail, true);
    $("#results").replaceChildren(...answer.map(card));
    say(`Answered in ${((performance.now() - start) / 1000).toFixed(2)} s`);
  } catch (error) {
    if (!signal.aborted) say(`The server gave no answer (${error.message}).`, true);
  }
}

$("#files").onchange = ({ target }) => { send(target.files); target.value = ""; };
$("#fields").onchange = () => send();
$("#settings").onsubmit = document.ondragover = event => event.preventDefault();
document.ondrop = event => { event.preventDefault(); send(event.dataTransfer.files); };
document.onpaste = event => send(event.clipboardData.files);

const get = async path => (await fetch(path)).json();
const [api, { limits }] = await Promise.all([get("openapi.json"), get("health")]);
const { parameters, security } = api.paths["/predict"].post;
document.title = $("h1").textContent = api.info.title;
$("#limits").textContent = `Up to ${limits.max_megabytes} MB and ${limits.max_pages} pages or samples`;
$("#settings").append(...parameters.filter(({ name }) => name !== "preview").map(field));
$("#guard").hidden = !security;
const header = security ? '-H "Authorization: Bearer $TASKKIT_TOKEN" ' : "";
$("#curl").textContent = `curl ${header}-F file=@FILE ${new URL("predict", location)}`;
