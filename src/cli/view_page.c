#include "cli/view_page.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:[]"

bool ui_parse(const char *url, struct ui *ui)
{
    bool is_secure = strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!is_secure && strncasecmp(url, "http://", strlen("http://")) != 0)
        return false;
    const char *host = strchr(url, '/') + 2, *rest = host + strspn(host, HOST_CHARACTERS);
    if (rest == host || *host == ':' || (*rest && *rest != '/') ||
        rest[strspn(rest, HOST_CHARACTERS "/~%+?=&@")] || strlen(url) + 2 > sizeof ui->url)
        return false;
    size_t size = 0;
    for (; url + size < rest; size++)
        ui->origin[size] = (char)tolower((unsigned char)url[size]);
    ui->origin[size] = '\0';
    if (text_has_suffix(ui->origin, is_secure ? ":443" : ":80"))
        *strrchr(ui->origin, ':') = '\0';
    snprintf(ui->url, sizeof ui->url, "%s%s", url, *rest ? "" : "/");
    return true;
}

/* Perfetto drops what comes before it is ready, and answers PING with PONG once it is. A frame
 * needs no click, as a new tab does; the button is for a browser that denies a frame its storage.
 */
static const char page_body[] =
    "<style>\n"
    "body { margin: 0; height: 100vh; display: flex; flex-direction: column;\n"
    "       font: 13px system-ui, sans-serif; background: #19212b; color: #e8eaed }\n"
    "header { display: flex; gap: 1em; align-items: center; padding: 3px 12px }\n"
    "span { flex: 1 }\n"
    "iframe { flex: 1; border: 0; background: white }\n"
    "</style>\n"
    "<header><b>opscope</b><span></span><button>Open in a tab of its own</button></header>\n"
    "<iframe title=Perfetto allow='clipboard-write; fullscreen'></iframe>\n"
    "<script>\n"
    "const say = text => document.querySelector('span').textContent = text;\n"
    "const frame = document.querySelector('iframe');\n"
    "const ready = target => new Promise(resolve => {\n"
    "  const timer = setInterval(() => target.postMessage('PING', uiOrigin), 100);\n"
    "  addEventListener('message', event => {\n"
    "    if (event.source !== target || event.data !== 'PONG') return;\n"
    "    clearInterval(timer);\n"
    "    resolve();\n"
    "  });\n"
    "});\n"
    "async function handOver(target) {\n"
    "  say(`Waiting for Perfetto at ${ui}`);\n"
    "  await ready(target);\n"
    "  say(`Loading ${file}`);\n"
    "  try {\n"
    "    const reply = await fetch(file);\n"
    "    if (!reply.ok) throw new Error(reply.statusText);\n"
    "    const buffer = await reply.arrayBuffer();\n"
    "    target.postMessage({perfetto: {buffer, title: file, fileName: file}}, uiOrigin, "
    "[buffer]);\n"
    "    target.focus();\n"
    "    say(file);\n"
    "  } catch (error) {\n"
    "    say(`Cannot load ${file} (${error.message}). Is opscope view still running?`);\n"
    "  }\n"
    "}\n"
    "document.title = file;\n"
    "document.querySelector('button').onclick = () => {\n"
    "  const tab = open(ui);\n"
    "  if (!tab) return say('The browser blocked the new tab.');\n"
    "  frame.remove();\n"
    "  handOver(tab);\n"
    "};\n"
    "frame.src = ui;\n"
    "handOver(frame.contentWindow);\n"
    "</script>\n";

void ui_put_page(const struct ui *ui, const char *file_name, struct buffer *out)
{
    buffer_printf(out,
                  "<!doctype html>\n"
                  "<script>const ui = '%s', uiOrigin = '%s', file = '%s';</script>\n%s",
                  ui->url, ui->origin, file_name, page_body);
}
