// Every piece of visible text whose contrast with its background is under WCAG AA's 4.5, shadow trees included.
() => {
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const luminance = (colour) => {
    const [r, g, b] = channels(colour).map((c) => ((c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const background = (element) => {
    const box = element.closest(".graph a")?.querySelector("rect");
    if (box) return getComputedStyle(box).fill;
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? background(element.parentElement ?? element.getRootNode().host) : colour;
  };
  const all = (root) => [...root.querySelectorAll("*")].flatMap((each) => [each, ...(each.shadowRoot ? all(each.shadowRoot) : [])]);
  const texts = all(document.body).filter(
    (each) => each.getClientRects().length && [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim()),
  );
  const poor = texts.filter((each) => {
    const style = getComputedStyle(each);
    const pair = [luminance(each instanceof SVGElement ? style.fill : style.color), luminance(background(each))];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05) < 4.5;
  });
  return { checked: texts.length, poor: poor.map((each) => each.outerHTML.slice(0, 200)) };
}
