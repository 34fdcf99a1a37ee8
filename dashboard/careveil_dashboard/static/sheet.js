// An answer is one digit, so a valid one moves on to the next box, and a sheet can be typed without looking up.
const boxes = [...document.querySelectorAll(".sheet input")];
boxes.forEach((box, place) => {
  box.addEventListener("focus", () => box.select());
  box.addEventListener("input", () => box.value && box.validity.valid && boxes[place + 1]?.focus());
});
