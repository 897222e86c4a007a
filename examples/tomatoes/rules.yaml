# From the Elvin paper: a can of tomatoes is opened, and nobody puts it in the fridge.
rules:
  - name: warm-can
    when: action == "opened"
    absent: action == "placed" && place == "fridge"
    join: can
    within: 2h
    publish:
      alert: getting warm
    copy:
      food: contents

  # The television waits with the news until there is an ad break.
  - name: tell-viewer
    sequence:
      - name: warm
        when: alert == "getting warm"
      - when: programme == "ad break"
    within: 1h
    publish:
      show: An open can has been getting warm for over two hours.
      seconds: { $long: 10 }
    copy:
      food: warm.food
