// Draws on a canvas in the map's metres. Points are projected here, since a canvas loses precision far from its origin.

class Painter {
  constructor(canvas) {
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    const size = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    const style = getComputedStyle(canvas);
    Object.assign(this, { width, height, pen: canvas.getContext("2d"), style, colours: {}, taken: [], captions: [] });
    this.pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    this.pen.lineJoin = "round";
    this.pen.font = `600 12.5px ${style.fontFamily}`;
    this.pen.textAlign = "center";
    this.pen.textBaseline = "middle";
    this.paint(() => this.pen.rect(0, 0, width, height), { fill: "ground" });
  }

  look({ x, y, scale }) {
    Object.assign(this, { x, y, scale });
    const [across, up] = [this.width / 2 / scale, this.height / 2 / scale];
    this.window = [x - across, y - up, x + across, y + up];
  }

  shows([left, bottom, right, top], margin = 0) {
    const view = this.window;
    return right > view[0] - margin && top > view[1] - margin && left < view[2] + margin && bottom < view[3] + margin;
  }

  place(x, y) {
    return [this.width / 2 + (x - this.x) * this.scale, this.height / 2 - (y - this.y) * this.scale];
  }

  colour(tone) {
    return (this.colours[tone] ??= this.style.getPropertyValue(`--${tone}`));
  }

  // `trace` makes the path. Widths and dashes are in pixels.
  paint(trace, { fill, stroke, width = 1, dash = [], alpha = 1, fillAlpha = alpha, cap = "butt" }) {
    const { pen } = this;
    pen.beginPath();
    trace();
    if (fill) {
      Object.assign(pen, { fillStyle: this.colour(fill), globalAlpha: fillAlpha });
      pen.fill();
    }
    if (stroke) {
      Object.assign(pen, { strokeStyle: this.colour(stroke), lineWidth: width, globalAlpha: alpha, lineCap: cap });
      pen.setLineDash(dash);
      pen.stroke();
    }
    pen.globalAlpha = 1;
  }

  lines(lines, look) {
    this.paint(() => {
      for (const points of lines) {
        points.forEach(([x, y], index) => this.pen[index ? "lineTo" : "moveTo"](...this.place(x, y)));
        if (look.fill) this.pen.closePath();
      }
    }, look);
  }

  disc([across, down], radius, look) {
    this.paint(() => this.pen.arc(across, down, radius, 0, 2 * Math.PI), look);
  }

  // A rectangle on a body, in shares of its length (forward) and width (to the left) from its centre.
  patch(box, [back, right, front, left], rounding, look) {
    const grown = Math.max(this.scale, 3.5 / box.width) / this.scale; // nobody vanishes from afar
    const [length, width] = [box.length, box.width].map((size) => size * this.scale * grown);
    this.paint(() => {
      this.pen.save();
      this.pen.translate(...this.place(box.x, box.y));
      this.pen.rotate(-box.heading);
      this.pen.roundRect(back * length, -left * width, (front - back) * length, (left - right) * width, rounding * width);
      this.pen.restore();
    }, look);
  }

  body(box, look) {
    this.patch(box, [-0.5, -0.5, 0.5, 0.5], box.length < 1 ? 0.5 : 0.22, look);
  }

  // Half the width and height, in pixels, of the upright rectangle round a body.
  reach({ heading, length, width }) {
    const [cos, sin] = [Math.abs(Math.cos(heading)), Math.abs(Math.sin(heading))];
    return [length * cos + width * sin, length * sin + width * cos].map((size) => (size * this.scale) / 2);
  }

  // Asks for a caption beside a body. They are written last, clear of each other and of the bodies that have one.
  caption(box, text, tone, solid = true) {
    const [[across, down], [halfWidth, halfHeight]] = [this.place(box.x, box.y), this.reach(box)];
    if (across < 0 || down < 0 || across > this.width || down > this.height) return;
    this.taken.push([across, down, halfWidth, halfHeight]);
    this.captions.push({ text, tone, solid, body: this.taken.at(-1) });
  }

  writeCaptions() {
    for (const { text, tone, solid, body: [across, down, bodyWidth, bodyHeight] } of this.captions) {
      const [halfWidth, halfHeight] = [this.pen.measureText(text).width / 2 + 8, 10.5];
      const spots = [8, 34, 60].flatMap((gap) =>
        [[0, -1], [0, 1], [1, 0], [-1, 0]].map(([right, below]) => [
          clamp(across + right * (bodyWidth + halfWidth + gap), halfWidth + 2, this.width - halfWidth - 2),
          clamp(down + below * (bodyHeight + halfHeight + gap), halfHeight + 2, this.height - halfHeight - 2),
        ]));
      const isFree = ([x, y]) => this.taken.every((other) =>
        Math.abs(x - other[0]) > halfWidth + other[2] + 2 || Math.abs(y - other[1]) > halfHeight + other[3] + 2);
      const [x, y] = spots.find(isFree) ?? spots[0];
      this.taken.push([x, y, halfWidth, halfHeight]);
      this.paint(() => {
        this.pen.moveTo(clamp(x, across - bodyWidth, across + bodyWidth), clamp(y, down - bodyHeight, down + bodyHeight));
        this.pen.lineTo(x, y);
      }, { stroke: tone });
      const pill = () => this.pen.roundRect(x - halfWidth, y - halfHeight, 2 * halfWidth, 2 * halfHeight, halfHeight);
      this.paint(pill, { fill: solid ? tone : "card", stroke: tone });
      this.write(text, x, y + 0.5, solid ? "on-tone" : tone);
    }
  }

  write(text, across, down, tone) {
    this.pen.fillStyle = this.colour(tone);
    this.pen.fillText(text, across, down);
  }
}
