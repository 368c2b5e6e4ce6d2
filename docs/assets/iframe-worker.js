// A page opened from a folder may not start a Worker, so there the search runs in a frame.
if (location.protocol === "file:") {
  window.Worker = class {
    constructor(url) {
      this.frame = Object.assign(document.createElement("iframe"), { hidden: true });
      this.started = new Promise((resolve) => {
        // Firefox replaces a new frame's document as it loads, so the script waits for that.
        this.frame.onload = () => {
          const inside = this.frame.contentWindow;
          inside.postMessage = (data) => this.onmessage?.({ data });
          const script = inside.document.createElement("script");
          Object.assign(script, { src: url, onload: () => resolve(inside) });
          inside.document.body.append(script);
        };
      });
      document.body.append(this.frame);
    }

    async postMessage(data) {
      (await this.started).onmessage({ data });
    }

    terminate() {
      this.frame.remove();
    }
  };
}
