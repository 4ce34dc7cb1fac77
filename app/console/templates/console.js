// Every page works without this. It keeps the chosen file between steps, and shows progress.
const form = document.querySelector("#audit-form");

function hideUnasked() {
  const metric = form.elements[`metric.${form.elements.kind?.value}`]?.value;
  for (const each of form.querySelectorAll("[data-metrics]:not([data-metrics=''], .wrong)"))
    each.hidden = !each.dataset.metrics.split(" ").includes(metric);
}

function send(step) {
  const status = form.querySelector("#progress");
  const [bar, words] = status.children;
  const request = new XMLHttpRequest(), body = new FormData(form);
  body.set("step", step);
  form.querySelector("#rest").inert = true;
  status.hidden = bar.hidden = false;
  request.upload.onprogress = ({loaded, total}) => {
    words.textContent = loaded < total ? "Sending the file" : "Reading the rows";
    if (loaded < total) bar.value = loaded / total;
    else bar.removeAttribute("value");
  };
  request.onloadend = () => {
    const rest = request.response?.querySelector("#rest");
    form.querySelector("#rest").inert = false;
    if (request.status === 200 && !rest) return location.assign(request.responseURL);
    bar.hidden = true;
    words.textContent = request.response?.querySelector(".lead")?.textContent
      ?? "The service did not answer. Your file and answers are still here: try again.";
    if (!rest) return;
    status.hidden = true;
    form.querySelector("#rest").replaceWith(rest);
    document.querySelector("#example")?.remove();
    hideUnasked();
    form.querySelector("#refusal")?.focus();
  };
  request.open("POST", form.action);
  request.responseType = "document";
  request.send(body);
}

form?.addEventListener("submit", event => {
  event.preventDefault();
  send(event.submitter.value);
});
form?.addEventListener("change", ({target}) => {
  // A corrected copy of the file keeps the answers.
  if (target.type === "file" && target.files.length && !form.elements.kind) send("read");
  else hideUnasked();
});
if (form) hideUnasked();

if (document.querySelector("[data-waiting]")) {
  const look = async () => {
    const text = await fetch(location.href).then(reply => reply.ok && reply.text(), () => false);
    if (text && !text.includes("data-waiting")) location.reload();
    else setTimeout(look, 1000);
  };
  look();
}
